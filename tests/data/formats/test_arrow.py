"""Arrow and Feather files, and folders from `save_to_disk`."""

import json

import pandas as pd
import pyarrow as pa
import pytest
from support.advice import labels_of
from support.data import HEADER, SIX, read, refusal, write
from support.texts import SETS, labelled_texts, with_class_label

from seedwise.data.checks import balance
from seedwise.data.library import Library, load_source

TABLE = pa.Table.from_pandas(pd.DataFrame(SIX, columns=HEADER))
NAMES = ["spam", "ham"]


def as_bytes(table, new=pa.ipc.new_stream, compression=None):
    sink = pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=4)
    return sink.getvalue().to_pybytes()


def save_dataset(folder, *shards):
    names = [f"data-{i:05}-of-{len(shards):05}.arrow" for i in range(len(shards))]
    for name, frame in zip(names, shards, strict=True):
        write(folder / name, as_bytes(pa.Table.from_pandas(frame, preserve_index=False)))
    write(folder / "state.json", json.dumps({"_data_files": [{"filename": n} for n in names]}))
    write(folder / "dataset_info.json", json.dumps({"features": {"label": {"names": NAMES}}}))
    return folder


def save_dataset_dict(folder, **splits):
    write(folder / "dataset_dict.json", json.dumps({"splits": list(splits)}))
    for name, frame in splits.items():
        save_dataset(folder / name, frame)
    return folder


@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
def test_streams_and_files_give_the_same_pairs(tmp_path, new, compression):
    assert read(write(tmp_path / "a", as_bytes(TABLE, new, compression))) == SIX


def test_feather_from_pandas_and_polars_types_are_read(tmp_path):
    TABLE.to_pandas().astype({"label": "category"}).to_feather(tmp_path / "a.feather")
    assert read(tmp_path / "a.feather") == SIX
    views = [pa.array(column.to_pylist(), pa.string_view()) for column in TABLE.columns]
    views[2] = pa.DictionaryArray.from_arrays(pa.array(range(6), pa.uint32()), views[2])
    assert read(write(tmp_path / "b", as_bytes(pa.table(views, names=HEADER)))) == SIX


def test_a_file_carries_its_class_names_and_damage_is_refused(tmp_path):
    data = as_bytes(with_class_label(labelled_texts([1, 0]), NAMES))
    assert labels_of(load_source(write(tmp_path / "a.arrow", data))) == ["ham", "spam"]
    assert "damaged Arrow" in refusal(load_source, write(tmp_path / "a.arrow", data[:-30]))


def test_a_repeated_long_value_is_refused_before_it_is_expanded(tmp_path):
    column = pa.DictionaryArray.from_arrays(pa.array([0] * 3_000), ["x" * 900_000])
    data = as_bytes(pa.table({"text": column}), pa.ipc.new_file)
    assert "more than 2 GB" in refusal(load_source, write(tmp_path / "a.arrow", data))


@pytest.mark.parametrize("name", ["L-saved", "L-saved/", "L-saved/data-00000-of-00001.arrow"])
def test_a_saved_dataset_is_read_from_its_folder_or_its_file(name):
    assert balance(Library(base=SETS).load(name)) == {"ham": 2, "spam": 2}


def test_shards_are_joined_in_order_and_cached_files_are_left_alone(tmp_path):
    frame = labelled_texts([0, 1, 1, 0, 0])
    folder = save_dataset(tmp_path / "sms.v2", frame[:2], frame[2:2], frame[2:])
    write(folder / "cache-1f.arrow", as_bytes(TABLE))
    pairs = load_source(folder)
    assert (pairs.on, list(pairs.rows["text"])) == ("sms.v2:all", list(frame["text"]))
    assert labels_of(pairs) == ["spam", "ham", "ham", "spam", "spam"]


def test_a_dataset_dict_keeps_its_splits(tmp_path):
    frame = labelled_texts([0, 1] * 6)
    parts = {"train": frame[:6], "dev": frame[6:8], "test": frame[8:10]}
    save_dataset_dict(tmp_path / "snli", **parts, unsupervised=frame[10:].assign(label=-1))
    library = Library(base=tmp_path)
    data = library.training("./snli")
    for pairs, part in zip(
        (data.train, data.validation, data.held_out), parts.values(), strict=True
    ):
        assert list(pairs.rows["text"]) == list(part["text"])
    assert data.held_out.on == "snli-saved:test"
    assert library.load("./snli:unsupervised").labelled == 0
    assert labels_of(library.load("snli/test")) == NAMES


def test_a_dataset_dict_that_has_only_train_is_split_by_its_column(tmp_path):
    frame = labelled_texts([0, 1] * 3, split=["train"] * 4 + ["test"] * 2)
    data = Library().training(str(save_dataset_dict(tmp_path / "all", train=frame)))
    assert (len(data.train.rows), len(data.held_out.rows)) == (4, 2)


@pytest.mark.parametrize("state", ["[]", "{", '{"_data_files": [{"filename": "../a.arrow"}]}'])
def test_a_state_that_is_damaged_or_points_outside_its_folder_is_refused(tmp_path, state):
    write(tmp_path / "a.arrow", as_bytes(TABLE))
    write(tmp_path / "saved/state.json", state)
    assert "state.json is not in the format" in refusal(load_source, tmp_path / "saved")


def test_a_dataset_dict_with_a_test_part_is_only_warned_of_a_numeric_split(tmp_path, caplog):
    frame = labelled_texts([0, 1] * 3, split=[0, 1, 2] * 2)
    save_dataset_dict(tmp_path / "both", train=frame[:4], test=frame[4:])
    assert len(Library(base=tmp_path).training("./both").train.rows) == 4
    assert 'column "split"' in caplog.text
    save_dataset_dict(tmp_path / "one", train=frame)
    assert 'column "split"' in refusal(Library(base=tmp_path).training, "./one")
