"""Against an S3 server of our own, on loopback."""

import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from moto.server import ThreadedMotoServer
from processes import on_calls, run
from tables import as_read, fit, saved_bytes

import rainforest
from rainforest import RainforestError
from rainforest.grow import stage

SECRET = "not-for-messages"


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = f"127.0.0.1:{server.get_host_and_port()[1]}"
    settings = {
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_ACCESS_KEY_ID": "tester",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        yield address
    server.stop()


@pytest.fixture(scope="module")
def s3(endpoint, lake):
    system = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, scheme="http", allow_bucket_creation=True)
    system.create_dir("bucket")
    objects = {
        f"lake/half {at // 4}/{path.name}": path.read_bytes() for at, path in enumerate(sorted(lake.folder.iterdir()))
    }
    litter = {"lake/_SUCCESS": b"", "lake/_temporary/part": b"?", "lake/.crc": b"?", "lake2/other": b"PAR1"}
    for key, contents in (objects | litter).items():
        with system.open_output_stream(f"bucket/{key}") as stream:
            stream.write(contents)
    return system


@pytest.mark.parametrize("path", ["lake", "lake/", "lake/half*", "lake/**/part-00[0-9].parquet"])
def test_a_folder_or_a_glob(path, s3, lake, tmp_path):
    assert saved_bytes(fit(f"s3://bucket/{path}", **lake.options), tmp_path) == lake.model


def test_text_in_partitions(s3, tmp_path):
    for key in ("month=1/a.csv", "month=2/a.csv.gz", "month=3/a.csv"):
        with s3.open_output_stream(f"bucket/texts/{key}") as stream:
            stream.write(b"x;y\n0,5;a\n")
    table = as_read("s3://bucket/texts", tmp_path, where="month < 3")
    assert table.to_pydict() == {"x": [0.5, 0.5], "y": ["a", "a"], "month": [1, 2]}


def test_processes_connect_for_themselves(s3, lake, tmp_path):
    command = "train", "s3://bucket/lake", *lake.command[2:], "--backend", "processes", "--out", tmp_path / "model.rf"
    assert run(*command)[0] == 0 and (tmp_path / "model.rf").read_bytes() == lake.model


def test_predict_evaluate_and_shard(s3, endpoint, lake, tmp_path):
    model, local = fit(lake.folder, max_depth=4), lake.folder / "part-005.parquet"
    uri = f"s3://tester:{SECRET}@bucket/lake/half 1/part-005.parquet?endpoint_override={endpoint}&scheme=http"
    assert (model.predict(uri) == model.predict(local.as_uri())).all()
    assert model.evaluate(uri) == model.evaluate(local)
    assert pq.read_table(rainforest.shard(uri, tmp_path / "copy")[0]).equals(pq.read_table(local))


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("bucket/nothing", "Found no data at 's3://bucket/nothing'"),
        ("no-bucket/lake", "s3://no-bucket/lake'"),
        ("bucket/lake2", "Cannot read 's3://bucket/lake2/other' as Parquet"),
        ("bucket/lake?colour=red", "Cannot list 's3://bucket/lake'"),
        ("bad bucket/lake", "Cannot list 's3://bad bucket/lake'"),
    ],
)
def test_errors_name_the_object_and_no_secret(rest, message, s3):
    with pytest.raises(RainforestError, match=message) as caught:
        fit(f"s3://tester:{SECRET}@{rest}")
    assert SECRET not in str(caught.value)


def test_a_secret_with_a_slash(s3):
    with pytest.raises(RainforestError, match="Percent-encode") as caught:
        fit(f"s3://tester:{SECRET}/{SECRET}@bucket/lake")
    assert SECRET not in str(caught.value)


def test_only_input_can_be_remote(s3, lake):
    with pytest.raises(RainforestError, match="checkpoint must be a local folder"):
        fit(lake.folder, checkpoint="s3://bucket/saved")
    with pytest.raises(RainforestError, match="Give a local path"):
        rainforest.shard(lake.folder, "s3://bucket/copy")


def test_an_object_that_vanishes(s3, monkeypatch):
    s3.copy_file("bucket/lake/half 0/part-000.parquet", "bucket/fleeting")
    on_calls(monkeypatch, stage, "part_blocks", [1], lambda: s3.delete_file("bucket/fleeting"))
    with pytest.raises(RainforestError, match="'s3://bucket/fleeting' has vanished"):
        fit("s3://bucket/fleeting", max_depth=3)
