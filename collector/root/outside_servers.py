"""Finds work that leaves the tree of `trace -- CMD`, for a server of its agent that was running before."""

from analyzer.profiles import PROFILES
from collector.host.tree import Tree
from collector.root.watch.processes import Process


def escape_of(process: Process, tree: Tree[Process]) -> str:
    """For a process of the command, at its exec: a sentence for the user, if it is about to hand its work over."""
    names = process.program.names()
    for profile in PROFILES.values():
        client, programs = profile.client, set(profile.programs)
        if not (client and programs & names and client.hands_over(process.program.argv[1:])):
            continue
        if any(above.admitted and programs & above.program.names() for above in tree.ancestors(process)):
            continue  # a helper of the agent
        for other in tree:
            argv = other.program.argv
            if other.uid == process.uid and not other.admitted and profile.is_server(argv) and client.connects_to(argv):
                return (
                    f"{profile.programs[0]} hands its work to its server (pid {other.pid}), which runs outside the "
                    f"command. Run it with {client.standalone}, or stop that server"
                )
    return ""
