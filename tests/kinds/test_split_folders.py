import pytest

from transforms.kinds.layouts.split_names import root_splits, split_folders


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("seg_train Seg_Test seg_pred", "train test -"),
        ("train public_test", "train test"),
        ("bullet_train project_dev car", "- - -"),
        ("test1 test2", "- -"),
        ("train val eval", "train val test"),
        ("DUTS-TR DUTS-TE extra", "train test -"),
        ("FruitTrain FruitTest", "train test"),
        ("Training_Data_Aug Testing_Data_Aug", "train test"),
        ("train_val test", "train test"),
        ("tr te en", "- - -"),
        ("train_station test_tube TREE TEA", "- - - -"),
    ],
)
def test_a_name_that_is_not_plain_needs_a_partner(names, splits):
    found = split_folders(names.split())
    assert [found.get(name, "-") for name in names.split()] == splits.split()


def test_inputs_are_splits_only_together():
    assert root_splits(["/a/train/x", "/a/test/x"]) == root_splits(["/a/train", "gs://b/test/"]) == ["train", "test"]
    assert root_splits(["/a/test", "/a/more"]) == [None, None]
