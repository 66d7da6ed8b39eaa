"""A child of root that reads an agent's SQLite database for the worker, as the agent's user.

SQLite opens files by name and takes locks in them, so the worker cannot do it through a descriptor. The queries are
those of the format's reader: the worker is not trusted with the user's other files.
"""

import functools
import json
import os
import socket
import sqlite3
from collections import defaultdict
from pathlib import Path
from typing import Any

from collector.host.children import drop_privileges

SUFFIXES = (".db", ".sqlite")


def serve(channel: socket.socket) -> None:
    """Root sends what to open. The worker then sends its agent's start, and each time gets a file of new records."""
    from analyzer.readers import database_readers_for
    from analyzer.readers.database import rows, table_names

    pid, uid, gid, path, folder = json.loads(channel.recv(1 << 16))
    try:
        if not os.path.samefile(root := f"/proc/{pid}/root", "/"):
            os.chroot(root)
        drop_privileges("loopfuse-sqlite", (uid, gid))
        database, version = sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True), None
        query, positions = functools.partial(rows, database), defaultdict[type, dict[str, Any]](dict)
        while since := channel.recv(32):
            database.execute("BEGIN")
            before, version = version, database.execute("PRAGMA data_version").fetchone()
            readers = database_readers_for(table_names(query)) if version != before else []
            _send(channel, [news for it in readers for news in it.news(query, positions[it], int(since), folder)])
            database.rollback()
    except (OSError, sqlite3.Error, TypeError, ValueError) as error:
        _send(channel, str(error))


def _send(channel: socket.socket, answer: Any) -> None:
    text = json.dumps(answer)
    with open(os.memfd_create("messages"), "w") as file:
        print(text, file=file, flush=True)
        socket.send_fds(channel, [b"."], [file.fileno()])
