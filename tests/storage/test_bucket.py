"""A bucket, as a folder and on a real S3 server."""

import json
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from uuid import uuid4

import pytest

from pairwise_workers.model.errors import StorageError
from pairwise_workers.storage.bucket import Bucket, MissingObjectError
from tests.support.servers import free_port

DIGITS = b"0123456789"
OPERATIONS = {
    "written": lambda bucket: bucket.put("run/a", DIGITS),
    "read": lambda bucket: bucket.get("run/a"),
    "listed": lambda bucket: list(bucket.objects("run")),
    "cleared": lambda bucket: bucket.delete(["run/a"]),
}


@pytest.fixture(params=["folder", "s3"])
def bucket(request, tmp_path):
    if request.param == "s3":
        return Bucket(f"{request.getfixturevalue('s3_login').url}/{uuid4().hex}")
    bucket = Bucket((tmp_path / "shared traces").as_uri())
    bucket.create()
    return bucket


def refusals(bucket):
    """What each operation says. None may pass for a missing object, which callers take as an answer."""
    messages = []
    for verb, operation in OPERATIONS.items():
        with pytest.raises(StorageError) as caught:
            operation(bucket)
        assert not isinstance(caught.value, MissingObjectError)
        assert str(caught.value).startswith(f"The storage at {bucket.url} cannot be {verb}: ")
        assert len(str(caught.value)) < 350
        messages.append(str(caught.value))
    return messages


def test_a_range_is_read_as_a_slice_would_be(bucket):
    bucket.put("run/a", b"replaced")
    bucket.put("run/a", DIGITS)
    bucket.put("run/empty", b"")

    assert bucket.get("run/a") == DIGITS
    assert bucket.get("run/a", 3) == DIGITS[3:]
    for start, length in [(0, 4), (3, 1), (8, 100), (10, 5), (50, 5), (2, 0)]:
        assert bucket.get("run/a", start, length) == DIGITS[start : start + length]
    assert bucket.get("run/empty") == bucket.get("run/empty", 0, 5) == b""


def test_a_missing_object_is_its_own_error(bucket):
    for span in [(), (0, 4)]:
        with pytest.raises(MissingObjectError):
            bucket.get("run/none", *span)


def test_a_listing_has_only_what_lies_below_the_prefix(bucket):
    for name in ["fleet/r1/a", "fleet/r1/waves/b", "fleet/r10/a", "fleet2/r1/a"]:
        bucket.put(name, DIGITS)

    found = dict(bucket.objects("fleet/r1"))

    assert set(found) == {"fleet/r1/a", "fleet/r1/waves/b"}
    assert all(abs(written - time.time()) < 600 for written in found.values())
    assert sorted(bucket.folders("fleet")) == ["fleet/r1", "fleet/r10"]
    assert bucket.folders("none") == list(bucket.objects("none")) == []


def test_more_than_a_page_is_listed_and_deleted_though_some_are_gone(bucket):
    names = [f"run/{number:04}" for number in range(1010)]
    for name in [*names, "other/a"]:
        bucket.put(name, b"")
    assert sorted(dict(bucket.objects("run"))) == names

    bucket.delete(["run/gone", *names[:500], "run/gone-too", *names[500:]])
    bucket.delete([])

    assert list(bucket.objects("run")) == []
    assert list(dict(bucket.objects("other"))) == ["other/a"]


def test_a_probe_leaves_nothing(bucket):
    bucket.probe("fleet")

    assert list(bucket.objects("fleet")) == []


def test_a_folder_that_is_not_there_is_not_made_by_using_it(tmp_path):
    assert all("is mounted" in message for message in refusals(Bucket((tmp_path / "unmounted").as_uri())))
    assert not (tmp_path / "unmounted").exists()


def test_a_missing_bucket_is_not_a_missing_object(s3_login):
    assert all("bucket" in message.partition(": ")[2] for message in refusals(Bucket("s3://misspelt/runs")))


@pytest.mark.parametrize("name", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_a_refused_login_names_the_variable_and_not_its_value(s3_login, monkeypatch, name):
    monkeypatch.setenv(name, "not-the-right-one")

    for message in refusals(Bucket(s3_login.url)):
        assert name in message
        assert not any(value in message for value in ["not-the-right-one", *s3_login.variables.values()])


def test_a_server_that_was_away_is_used_again(s3_login):
    bucket = Bucket(f"{s3_login.url}/{uuid4().hex}")
    bucket.put("run/a", DIGITS)
    s3_login.kill()
    try:
        assert all("Connection refused" in message for message in refusals(bucket))
    finally:
        s3_login.start()

    assert bucket.get("run/a") == DIGITS


def test_an_endpoint_without_its_scheme_is_named(s3_login, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"127.0.0.1:{s3_login.port}")

    assert all("AWS_ENDPOINT_URL is no URL" in message for message in refusals(Bucket(s3_login.url)))


def test_the_endpoint_for_s3_wins_over_the_one_for_all_services(s3_login, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3_login.variables["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")

    assert list(Bucket(s3_login.url).objects("none")) == []


@pytest.fixture
def role_requests(s3_login, monkeypatch):
    """Takes the key out of the environment, and offers it on loopback as an EC2 instance offers its role's."""
    asked = []
    role = {"Token": "", "Expiration": "2999-01-01T00:00:00Z"}
    role["AccessKeyId"] = s3_login.variables["AWS_ACCESS_KEY_ID"]
    role["SecretAccessKey"] = s3_login.variables["AWS_SECRET_ACCESS_KEY"]

    class Metadata(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(role).encode() if self.path.endswith("/role") else b"role")

        do_PUT = do_GET

    with HTTPServer(("127.0.0.1", 0), Metadata) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        yield asked
        server.shutdown()


def test_with_no_credentials_nobody_is_asked_and_the_variables_are_named(s3, role_requests):
    assert all("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" in message for message in refusals(Bucket(s3.url)))
    assert role_requests == []


def test_the_role_of_an_instance_is_used_when_asked_for(s3, role_requests, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")

    Bucket(s3.url).probe("fleet")

    assert role_requests[-1].endswith("/role")
