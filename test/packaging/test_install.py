"""`make install` and `make deb` in a fresh clone of HEAD, and their output after the clone is deleted."""

import os
import re
import shlex
import shutil

import pytest
from packaging_support import ROOT, get_output, get_version, is_url_ok, relay_backlog_and_stream, run_command

from harness.server import HOST, reserve_port
from harness.wait import wait_until

UNIT = "lib/systemd/system/walrelay@.service"
STAGING_DIRECTORY = "staging directory"


def list_files(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("output_directory")
    clone = directory / "clone"
    get_output("git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), clone)

    def run_make(*arguments):
        get_output("make", f"-j{os.cpu_count()}", *arguments, cwd=clone, umask=0o077)

    run_make("install", f"PREFIX={directory}/prefix")
    run_make("install", f"DESTDIR={directory}/{STAGING_DIRECTORY}")
    run_make("install", f"DESTDIR={directory}/uninstalled")
    run_make("uninstall", f"DESTDIR={directory}/uninstalled")
    run_make("deb")
    [package] = clone.glob("build/*.deb")
    package.rename(directory / "walrelay.deb")
    get_output("dpkg-deb", "--extract", directory / "walrelay.deb", directory / "deb")
    shutil.rmtree(clone)
    return directory


@pytest.mark.parametrize("prefix", ["prefix", "deb/usr"], ids=["make install", "deb"])
def test_installed_program_relays(output_directory, prefix, pipeline, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("harness.relay.PROGRAM", output_directory / prefix / "bin/walrelay")
    relay_backlog_and_stream(pipeline)


def test_destdir_has_same_files_and_does_not_appear_in_them(output_directory):
    assert list_files(output_directory / STAGING_DIRECTORY) == [
        f"usr/local/{name}" for name in list_files(output_directory / "prefix")
    ]
    assert {"bin/walrelay", "share/man/man1/walrelay.1", UNIT} < set(list_files(output_directory / "prefix"))
    assert (
        'ExecStart="/usr/local/bin/walrelay" run\n'
        in (output_directory / STAGING_DIRECTORY / "usr/local" / UNIT).read_text()
    )


@pytest.mark.parametrize("directory", ["prefix", "deb"])
def test_files_are_world_readable_regardless_of_umask(output_directory, directory):
    assert {path.stat().st_mode & 0o777 for path in (output_directory / directory).rglob("*")} == {0o644, 0o755}


def test_uninstall_leaves_no_file(output_directory):
    assert (output_directory / "uninstalled/usr/local/bin").is_dir()
    assert list_files(output_directory / "uninstalled") == []


def test_deb_declares_version_and_dependencies(output_directory):
    assert get_output("dpkg-deb", "--field", output_directory / "walrelay.deb", "Version").strip() == get_version()
    depends = get_output("dpkg-deb", "--field", output_directory / "walrelay.deb", "Depends")
    assert "libpq5" in depends
    assert "librdkafka1" in depends
    assert "Inst walrelay" in get_output(
        "apt-get", "--simulate", "--reinstall", "install", output_directory / "walrelay.deb"
    )


def test_lintian_has_no_warning(output_directory):
    get_output("lintian", "--fail-on=error,warning", output_directory / "walrelay.deb")


def test_systemd_accepts_the_unit(output_directory):
    instance = (output_directory / "prefix" / UNIT).with_name("walrelay@shop.service")
    result = run_command(
        "systemd-analyze", "verify", instance, env={"MANPATH": str(output_directory / "prefix/share/man")}
    )
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


def test_units_command_relays_with_the_example_variables(output_directory, pipeline, walrelay, monkeypatch):
    program, *arguments = shlex.split(
        re.search(r"^ExecStart=(.*)", (output_directory / "prefix" / UNIT).read_text(), re.M)[1]
    )
    address = f"{HOST}:{reserve_port()}"
    example = (output_directory / "prefix/share/doc/walrelay/examples/example.env").read_text()
    example = example.replace("postgresql://walrelay@localhost:5432/shop", pipeline.database.uri())
    example = example.replace("localhost:9092", pipeline.kafka.address).replace("127.0.0.1:9464", address)
    variables = dict(re.findall(r"^(\w+)=(.*)", example, re.M)) | {"WALRELAY_TOPIC": pipeline.options["--topic"]}

    monkeypatch.setattr("harness.relay.PROGRAM", program)
    relay = walrelay(*arguments, env=variables).wait_until_streaming()
    pipeline.deliver()
    wait_until("readiness", lambda: is_url_ok(f"http://{address}/readyz"))
    relay.stop()
    pipeline.verify()
