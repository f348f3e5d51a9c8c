"""Where a study is kept: SQLite, a journal file, or a database server."""

import contextlib
import re
import threading
from collections.abc import Iterator
from pathlib import Path

import filelock
import optuna
import sqlalchemy
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock

from canter.common.errors import CanterError, RunError, hide_credentials
from canter.common.extras import import_if_present, missing_extra
from canter.common.files import expand_home, prepare_output

POSTGRES_LOCK = int.from_bytes(b"canter")
SECONDS_TO_WAIT_FOR_SQLITE = 60
STORAGE_ERRORS = (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError)
# The keys of a URL's query that may be printed and stored. Drivers take credentials under too many names to list.
PUBLIC_KEYS = {"host", "hostaddr", "port", "dbname", "user", "service", "options", "unix_socket", "driver", "charset"}
PUBLIC_KEYS |= {"sslmode", "sslrootcert", "sslcert", "sslkey", "ssl_ca", "ssl_cert", "passfile", "connect_timeout"}


class Storage:
    """An Optuna storage, with a lock that holds across threads, processes and, on PostgreSQL, machines."""

    def __init__(self, name: str, must_exist: bool = False) -> None:
        self._threads = threading.Lock()
        self._server: sqlalchemy.Engine | None = None
        url = _parse(name) if "://" in name else None
        if url is None and hide_credentials(name) != name:
            raise CanterError("--storage should be a file, or a URL such as postgresql://user@host/db.")
        self.file = expand_home(name) if url is None else None
        if url and url.drivername == "sqlite":
            self.file = Path(url.database or "")
        self.is_journal = url is None and name.lower().endswith(".log")
        if self.file and must_exist and not self.file.is_file():
            raise CanterError(f"there is no study in {self.file}: it does not exist.")
        if self.file:
            prepare_output(self.file)
            url = sqlalchemy.URL.create("sqlite", database=str(self.file))
        assert url is not None
        private_keys = list(url.query.keys() - PUBLIC_KEYS)
        public = url._replace(password=None).difference_update_query(private_keys)
        self.name = str(self.file if self.is_journal else public)  # as optuna-dashboard takes it
        self._private = [url.password, *(part for key in private_keys for part in url.normalized_query[key])]
        try:
            self.backend = self._open(url)
        except (*STORAGE_ERRORS, ImportError, RuntimeError, ValueError, LookupError, TypeError) as error:
            raise CanterError(f"cannot open the storage {self.name}: {self._reason(error)}") from None

    @contextlib.contextmanager
    def exclusive(self) -> Iterator[None]:
        with self._threads, contextlib.ExitStack() as held:
            if self.file:
                held.enter_context(filelock.FileLock(self.file.with_name(f".{self.file.name}.turn")))
            elif self._server:
                connection = held.enter_context(self._server.begin())
                connection.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_xact_lock(POSTGRES_LOCK)))
            yield

    @contextlib.contextmanager
    def wrapping_errors(self) -> Iterator[None]:
        try:
            yield
        except STORAGE_ERRORS as error:
            raise RunError(f"the storage {self.name} failed: {self._reason(error)}") from None

    def _reason(self, error: BaseException) -> str:
        cause = error.__cause__ or error
        text = str(getattr(cause, "orig", None) or cause)
        for value in filter(None, self._private):  # a driver may quote what it refuses
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "***", text)
        return hide_credentials(text.strip().partition("\n")[0])

    def _open(self, url: sqlalchemy.URL) -> optuna.storages.BaseStorage:
        if url.get_backend_name() == "postgresql":
            if url.get_driver_name() == "psycopg" and import_if_present("psycopg") is None:
                raise missing_extra("PostgreSQL", "postgres")
            self._server = sqlalchemy.create_engine(url, pool_pre_ping=True)
        with self.exclusive():  # or workers that start together would each create the tables
            if self.is_journal:
                lock = JournalFileOpenLock(str(self.file))  # the default is a symlink, which not every system has
                return optuna.storages.JournalStorage(JournalFileBackend(str(self.file), lock))
            sqlite_options = {"connect_args": {"timeout": SECONDS_TO_WAIT_FOR_SQLITE}}
            template = url.render_as_string(hide_password=False).replace("{", "{{").replace("}", "}}")
            return optuna.storages.RDBStorage(template, sqlite_options if self.file else {"pool_pre_ping": True})


def _parse(name: str) -> sqlalchemy.URL:
    try:
        url = sqlalchemy.make_url(re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", name))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        url = None
    if url is None or "@" in (url.host or ""):
        raise CanterError("--storage is not a database URL. In a password, write @ as %40, or leave it to PGPASSWORD.")
    if url.drivername == "sqlite" and url.database in (None, "", ":memory:"):
        raise CanterError("--storage should name a file, as in sqlite:///study.db.")
    return url
