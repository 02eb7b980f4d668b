"""Packaging. requirements.txt pins the versions that are tested."""

from setuptools import find_packages, setup

setup(
    name="shardwright",
    version="0.3.0",
    description="Turns raw ML data into sharded TFRecords, with vocabularies and a report.",
    python_requires=">=3.11",
    packages=find_packages(include=["beam_jobs*", "transforms*"]),
    package_data={"": ["*.css", "*.html", "py.typed"]},
    install_requires=[
        # Each must have wheels for every platform in .ci/check-wheels. CI also runs the jobs at these lower bounds.
        # Beam has an upper bound because of beam_jobs/runners/local/beam_internals.
        "apache-beam>=2.76,<2.80",
        "cityhash>=0.4.8",
        "cloudpickle>=3",
        "deflate>=0.9",
        "fastcrc>=0.5",
        "kornia-rs>=0.2,<0.3",
        "msgspec>=0.19",
        "numpy>=2",
        "opencv-python-headless>=5.0.0.93",
        "packaging>=22",
        "pi-heif>=1.4",
        "pillow>=12",
        "protobuf>=5",
        "pyarrow>=20",
        "pypdfium2>=5.16",
        "python-dateutil>=2.8",
        "pyyaml>=6",
        "selectolax>=1.0.1",
        "simplejpeg>=1.9",
        "tqdm>=4.66",
        "xxhash>=3.5",
        "zlib-ng>=1",
    ],
    extras_require={
        "tf": ["tensorflow>=2.21,<2.22", "tensorflow-transform>=1.21,<1.22"],
        "gcp": ["apache-beam[gcp]", "google-cloud-storage>=3"],
        "aws": ["boto3>=1.36"],
        "dev": [
            "flask",  # for moto's server
            "flask-cors",
            "gcp-storage-emulator",
            "globox",
            "grain",
            "moto[s3]",
            "mypy",
            "pandas",
            "polars",  # for a benchmark's baseline
            "pycocotools",
            "pytest",
            "pytest-xdist",
            "ruff",
            "setuptools",
            "tensorflow-datasets",
            "tfrecord",
            "types-python-dateutil",
            "types-PyYAML",
            "types-tqdm",
            "uv",
        ],
    },
    entry_points={"console_scripts": ["shardwright = beam_jobs.__main__:main"]},
)
