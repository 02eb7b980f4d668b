"""A tiny input for every job, for the tests that hold all jobs to the same contract.

A case fills a folder, and gives the job's options. Its input has at least 20 examples, two splits, and exactly one
unusable input, so its options allow one reject.
"""

from tests.support import put, put_images


def images(folder):
    put_images(folder, [f"{kind}/{n}.{'jpg' if n % 2 else 'png'}" for kind in ("ant", "bee") for n in range(15)])
    put(folder / "ant/broken.jpg", "<html>Not found</html>")
    put(folder / "README.md", "Insects")
    return {"input": folder, "split": "train=0.7,test=0.3", "max_rejects": 1}


CASES = {
    "images": images,
}


def as_flags(options):
    return [f"--{name}={value}" for name, value in options.items()]
