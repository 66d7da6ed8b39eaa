"""An agent that calls no model, and runs one failing tool as often as its argument says."""

TOOL = """
    #!/usr/bin/env python3
    import sys, time
    time.sleep(0.5)
    sys.exit(1)
"""
AGENT = """
    import subprocess, sys, time
    for attempt in range(int(sys.argv[1])):
        subprocess.run("./failing_tool.py --input data.json", shell=True)
        time.sleep(1)
"""
# Ahead of any version manager's shim, which would add execs of its own.
PATH = {"PATH": "/usr/bin:/bin"}


def write_classic_agent(stage):
    stage.write("failing_tool.py", TOOL)
    return stage.write("agent.py", AGENT)
