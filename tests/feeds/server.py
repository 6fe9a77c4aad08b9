"""A private PostgreSQL server on loopback, in a temporary folder."""

import os
import pwd
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
wal_level = logical
fsync = off
password_encryption = 'scram-sha-256'
shared_buffers = 32MB
# A follower must not depend on how the server spells values by default.
datestyle = 'German, DMY'
timezone = 'Asia/Kathmandu'
intervalstyle = 'sql_standard'
extra_float_digits = -3
bytea_output = 'escape'
"""
ACCESS = """
host all postgres 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
"""


def find_programs():
    """The folder of the system's newest server, or None."""
    debian = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3])
    )
    found = debian[-1] if debian else shutil.which("initdb")
    return found and Path(found).resolve().parent


def find_programs_of_18():
    """The folder of a server of version 18 or later, or None. `.ci/run` names one."""
    programs = os.environ.get("SAPWOOD_POSTGRES_18") or find_programs()
    return Path(programs) if programs and major_version(Path(programs)) >= 18 else None


def major_version(programs):
    printed = subprocess.check_output([programs / "postgres", "--version"], text=True)
    return int(re.search(r"\d+", printed)[0])


class Server:
    def __init__(self, programs=None):
        self.programs = programs or find_programs()
        self.folder = Path(tempfile.mkdtemp(prefix="sapwood-postgres-"))
        self.account = {}
        if os.geteuid() == 0:  # the server refuses to run as root
            user = pwd.getpwnam("nobody")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self.account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    def __enter__(self):
        try:
            self._run("initdb", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync")
            (self.folder / "data/pg_hba.conf").write_text(ACCESS)
            with open(self.folder / "data/postgresql.conf", "a") as file:
                file.write(SETTINGS)
            self._start_on_a_free_port()
        except BaseException:
            shutil.rmtree(self.folder)
            raise
        return self

    def __exit__(self, *exception):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def _start_on_a_free_port(self):
        for attempts_left in (2, 1, 0):  # another process may take the port first
            with socket.create_server(("127.0.0.1", 0)) as probe:
                self.port = probe.getsockname()[1]
            try:
                return self.start()
            except RuntimeError:
                if not attempts_left:
                    raise

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.folder / "data", *arguments]
        done = subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, **self.account
        )
        if done.returncode:
            log = self.folder / "log"
            raise RuntimeError(done.stderr + (log.read_text()[-2000:] if log.exists() else ""))

    def start(self, options=""):
        self._run("pg_ctl", "start", "-l", self.folder / "log", "-o", f"-p {self.port} {options}")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-m", mode, "-t", "30")

    def restart(self, mode="fast", options=""):
        self.stop(mode)
        self.start(options)

    def url(self, database="postgres", user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"
