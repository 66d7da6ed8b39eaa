"""`python agent.py BUILDER` does each task on its standard input with a new agent, and then prints a line.

Each builder runs in its framework's own environment, with the limits on steps and retries raised.
"""

import asyncio
import functools
import os
import sys

from tools import TOOLS

MODEL, STEPS = "gpt-4o-mini", 99


def openai_agents(task):
    from agents import Agent, Runner, function_tool

    Runner.run_sync(Agent("clerk", model=MODEL, tools=list(map(function_tool, TOOLS))), task, max_turns=STEPS)


def pydantic_ai(task):
    from pydantic_ai import Agent, ModelRetry, UsageLimits

    def retried(tool):
        @functools.wraps(tool)
        def call(*given, **named):
            try:
                return tool(*given, **named)
            except ValueError as error:
                raise ModelRetry(repr(error)) from None

        return call

    agent = Agent(f"openai:{MODEL}", tools=list(map(retried, TOOLS)), retries=STEPS)
    agent.run_sync(task, usage_limits=UsageLimits(request_limit=STEPS))


def langchain(task):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware

    agent = create_agent(f"openai:{MODEL}", TOOLS, middleware=[ToolRetryMiddleware(max_retries=0)])
    agent.invoke({"messages": [task]}, {"recursion_limit": 4 * STEPS})


def crewai(task):
    from crewai import Agent, Crew, Task
    from crewai.tools import tool

    tools = list(map(tool, TOOLS))
    agent = Agent(role="Clerk", goal="Work", backstory="Careful", llm=MODEL, tools=tools, max_iter=STEPS, cache=False)
    Crew(agents=[agent], tasks=[Task(description=task, expected_output="A report", agent=agent)], cache=False).kickoff()


def _autogen_agent(name, **options):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    return AssistantAgent(name, OpenAIChatCompletionClient(model=MODEL), system_message=f"Be the {name}.", **options)


def autogen(task):
    asyncio.run(_autogen_agent("clerk", tools=TOOLS, max_tool_iterations=STEPS).run(task=task))


def autogen_team(task):
    from autogen_agentchat.conditions import TextMentionTermination
    from autogen_agentchat.teams import RoundRobinGroupChat

    members = [_autogen_agent("writer"), _autogen_agent("critic")]
    asyncio.run(RoundRobinGroupChat(members, termination_condition=TextMentionTermination("Finished")).run(task=task))


def smolagents(task, kind="ToolCallingAgent"):
    import smolagents as library

    tools = list(map(library.tool, TOOLS))
    getattr(library, kind)(tools=tools, model=library.OpenAIModel(MODEL), max_steps=STEPS).run(task)


def smolagents_code(task):
    smolagents(task, "CodeAgent")


def strands(task):
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    Agent(model=OpenAIModel(model_id=MODEL), tools=list(map(tool, TOOLS)))(task)


def llama_index(task):
    from llama_index.core.agent.workflow import ReActAgent
    from llama_index.llms.openai import OpenAI

    async def run():
        await ReActAgent(tools=TOOLS, llm=OpenAI(model=MODEL)).run(task, max_iterations=STEPS)

    asyncio.run(run())


def dspy(task):
    import dspy as library

    library.configure(lm=library.LM(f"openai/{MODEL}", cache=False), adapter=library.ChatAdapter())
    library.ReAct("task -> answer", tools=TOOLS, max_iters=STEPS)(task=task)


if __name__ == "__main__":
    tasks, done = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for line in tasks:
        globals()[sys.argv[1]](line.strip())
        print(file=done)
