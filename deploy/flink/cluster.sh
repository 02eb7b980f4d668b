#!/usr/bin/env bash
# A standalone Flink cluster on loopback: a JobManager, and two TaskManagers with a pool of Python workers each.
#
#   cluster.sh install   fetch the jars with Maven, and make job-server.jar
#   cluster.sh start     the workers use the `python` on PATH, which must be able to import shardwright
#   cluster.sh flags     print the options that send a job to this cluster
#   cluster.sh stop
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
jars=${SHARDWRIGHT_FLINK_JARS:-${XDG_CACHE_HOME:-$HOME/.cache}/shardwright/flink}
state=${SHARDWRIGHT_FLINK_STATE:-$jars/cluster}  # settings, logs and process ids
rest_port=${SHARDWRIGHT_FLINK_PORT:-8081}
rpc_port=$((rest_port + 1))
pool_port=$((rest_port + 2))

# Flink's serializers reach into these packages, which Java 17 closes.
opens=(java.base/java.{io,lang,lang.reflect,net,nio,text,time,util,util.concurrent{,.atomic,.locks}} java.base/sun.nio.ch)

fail() { echo "cluster.sh: $*" >&2; exit 1; }

install() {
  cmp -s "$here/pom.xml" "$jars/pom.xml" && return
  mkdir -p "$jars"
  rm -rf "${jars:?}/lib" "$jars/job-server.jar"
  mvn --batch-mode --quiet --file "$here/pom.xml" dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$jars/lib"
  # Beam starts its job server with `java -jar`, so this jar is only a manifest that names the others.
  {
    echo "Main-Class: org.apache.beam.runners.flink.FlinkJobServerDriver"
    echo "Add-Opens: ${opens[*]}"
    echo "Class-Path: "
    (cd "$jars" && printf '  %s\n' lib/*.jar)
  } > "$jars/manifest.txt"
  jar --create --file "$jars/job-server.jar" --manifest "$jars/manifest.txt"
  cp "$here/pom.xml" "$jars/pom.xml"
}

# Each service leads a process group, so that `stop` reaches the pool's workers too.
launch() {
  local name=$1
  shift
  set -m
  "$@" < /dev/null > "$state/$name.log" 2>&1 &
  echo $! > "$state/$name.pid"
  set +m
}

launch_flink() {
  local options=("${opens[@]/%/=ALL-UNNAMED}")
  launch "$1" java "${options[@]/#/--add-opens=}" -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 "${@:3}" \
    -cp "$jars/lib/*" "org.apache.flink.runtime.$2" --configDir "$state"
}

# TaskManagers number their workers alike, so in a shared pool they would stop each other's. A job names only one
# pool, so each TaskManager resolves that name to a loopback address of its own.
launch_node() {
  local address=127.0.0.1$1
  printf '%s\n' "127.0.0.1 localhost $HOSTNAME" "$address workers" > "$state/hosts-$1"
  launch_flink "taskmanager-$1" taskexecutor.TaskManagerRunner "-Djdk.net.hosts.file=$state/hosts-$1"
  # Beam's own command for a pool listens on every interface.
  launch "workers-$1" python -c "
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer as Pool
_, server = Pool.start(use_process=True, host='$address', port=$pool_port)
server.wait_for_termination()"
}

is_up() {
  [[ $(curl --silent --noproxy '*' "http://127.0.0.1:$rest_port/overview") == *'"taskmanagers":2'* ]] &&
    (: < "/dev/tcp/127.0.0.11/$pool_port" && : < "/dev/tcp/127.0.0.12/$pool_port") 2> /dev/null
}

start() {
  [[ -f $jars/job-server.jar ]] || fail "run \`cluster.sh install\` first"
  compgen -G "$state/*.pid" > /dev/null && fail "a cluster was started from $state; run \`cluster.sh stop\` first"
  mkdir -p "$state/tmp"
  cat > "$state/config.yaml" <<CONFIG
jobmanager.rpc.address: 127.0.0.1
jobmanager.rpc.port: $rpc_port
jobmanager.bind-host: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
rest.port: $rest_port
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
io.tmp.dirs: "$state/tmp"
web.tmpdir: "$state/tmp"
taskmanager.numberOfTaskSlots: 2
# By default Flink gives up a batch job at the first lost worker.
restart-strategy.type: exponential-delay
restart-strategy.exponential-delay.attempts-before-reset-backoff: ${SHARDWRIGHT_FLINK_RETRIES:-10}
restart-strategy.exponential-delay.backoff-multiplier: 2
restart-strategy.exponential-delay.max-backoff: 4s
# The graph has many small shuffles. At the default of 512 buffers each, they exhaust the network memory.
taskmanager.network.sort-shuffle.min-buffers: 16
heartbeat.interval: 2s
# Patience, for a small or busy machine.
heartbeat.timeout: 180s
pekko.ask.timeout: 180s
pekko.lookup.timeout: 180s
pekko.startup-timeout: 180s
pekko.tcp.timeout: 180s
cluster.evenly-spread-out-slots: true
# Beam keeps its workers between stages only if its classes come from the cluster's class path.
classloader.resolve-order: parent-first
# Flink's own start scripts work these out from one total.
taskmanager.cpu.cores: 1
taskmanager.memory.task.heap.size: 768m
taskmanager.memory.task.off-heap.size: 0m
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 128m
taskmanager.memory.network.min: 128m
taskmanager.memory.network.max: 128m
taskmanager.memory.managed.size: 512m
taskmanager.memory.jvm-metaspace.size: 256m
taskmanager.memory.jvm-overhead.min: 192m
taskmanager.memory.jvm-overhead.max: 192m
CONFIG
  launch_flink jobmanager entrypoint.StandaloneSessionClusterEntrypoint
  launch_node 1
  launch_node 2

  local pid_file
  for _ in $(seq 600); do
    for pid_file in "$state"/*.pid; do
      kill -0 "$(cat "$pid_file")" 2> /dev/null || { stop; fail "a service ended; see ${pid_file%.pid}.log"; }
    done
    if is_up; then
      echo "Flink is at http://127.0.0.1:$rest_port; logs are in $state"
      return
    fi
    sleep 0.5
  done
  stop
  fail "the cluster did not come up; see the logs in $state"
}

stop() {
  local pid_file
  for pid_file in "$state"/*.pid; do
    [[ -f $pid_file ]] || continue
    # After a reboot the id may be another program's.
    while pgrep --pgroup "$(cat "$pid_file")" --full 'org.apache.flink|apache_beam' > /dev/null; do
      kill -KILL -- "-$(cat "$pid_file")" 2> /dev/null || true
      sleep 0.2
    done
    rm "$pid_file"
  done
  rm -rf "${state:?}/tmp"
}

flags() {
  # The cluster has the jars already. Without --files_to_stage, Beam would upload them all for each job.
  printf '%s\n' "--files_to_stage=$jars/job-server.jar" --runner=FlinkRunner "--flink_master=127.0.0.1:$rest_port" "--flink_job_server_jar=$jars/job-server.jar" \
    --environment_type=EXTERNAL "--environment_config=workers:$pool_port" --parallelism=2 \
    --execution_mode_for_batch=BATCH_FORCED  # in the default mode, retries can keep using a worker that has died
}

case ${1:-} in
  install | start | stop | flags) "$1" ;;
  *) fail "usage: cluster.sh install|start|flags|stop" ;;
esac
