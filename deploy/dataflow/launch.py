"""What a Flex Template's launcher runs. It passes the template's parameters as --key=value flags."""

import runpy

if __name__ == "__main__":
    runpy.run_module("beam_jobs", run_name="__main__")
