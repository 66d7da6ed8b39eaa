"""A host that cannot trace says why before anything starts."""

import os

import pytest

from collector.doctor.machine import examine_machine
from collector.errors import UserError
from collector.root import requirements


@pytest.mark.parametrize("call", ["pidfd_open", "memfd_create"])
def test_a_python_that_was_built_for_old_systems_is_refused_with_the_way_out(monkeypatch, call):
    monkeypatch.delattr(os, call)
    with pytest.raises(UserError, match=rf"built without os\.{call}.*scripts/install"):
        requirements.check_all()
    assert {check.subject: check.state.name for check in examine_machine()}["Python"] == "FAILED"
