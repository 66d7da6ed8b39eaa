"""Root's own check at the control socket, which holds whatever the worker says."""

import os
import socket

from collector.host import paths
from collector.root.enforce.control import ControlSocket


def test_a_waiting_caller_unlocks_only_its_own_users_processes(stage):
    control = ControlSocket()

    def call_as(uid):
        caller = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        os.seteuid(uid)
        try:
            caller.connect(paths.CONTROL_SOCKET)
        finally:
            os.seteuid(0)
        caller.send(b"{}")
        assert [it.uid for it in control.read()] == [uid]
        return caller

    with call_as(65534):
        assert [control.is_serving(uid) for uid in (65534, 4321, 0)] == [True, False, False]
        with call_as(0):
            assert control.is_serving(4321)
    control.close()
