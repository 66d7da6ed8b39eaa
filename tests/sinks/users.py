"""Two users who each run an agent, and a third who runs none."""

import subprocess

from tests.support.harness import eventually, read_events

ANN = 4321
BOB = 4322
CAROL = 4323
PLANS = {ANN: "anns-plan", BOB: "bobs-plan"}
WATCHED = ["--no-ssl", "--comm", "dash"]


def as_user(uid, *argv, groups=()):
    member = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", member, "env", "HOME=/nonexistent", *map(str, argv)]


def output(argv):
    return subprocess.run(argv, cwd="/", capture_output=True, text=True, stdin=subprocess.DEVNULL)


def run_agents(log):
    for uid, plan in PLANS.items():
        assert output(as_user(uid, "dash", "-c", f"/bin/echo {plan}; /bin/true")).returncode == 0
    eventually(lambda: len(read_events(log, "agent", "end")) >= len(PLANS), "both agents to end")


def plans_in(text):
    return {uid for uid, plan in PLANS.items() if plan in text}


def readable_by(uid, folder, groups=()):
    return plans_in(output(as_user(uid, "grep", "-rh", "plan", folder, groups=groups)).stdout)
