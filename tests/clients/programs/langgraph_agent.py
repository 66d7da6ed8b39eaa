"""A LangGraph agent: a model node and a tool node in a ring. Modes: async, stream."""

from common import ASYNC, STREAM, TASK, TURNS, bash, settled
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

model = ChatOpenAI(model="gpt-4o", streaming=STREAM, stream_usage=True).bind_tools([bash])

graph = StateGraph(MessagesState)
graph.add_node("model", (lambda state: state["messages"]) | model | (lambda reply: {"messages": [reply]}))
graph.add_node("tools", ToolNode([bash]))
graph.add_edge(START, "model")
graph.add_conditional_edges("model", tools_condition)
graph.add_edge("tools", "model")
agent = graph.compile()

settled((agent.ainvoke if ASYNC else agent.invoke)({"messages": [("user", TASK)]}, {"recursion_limit": len(TURNS)}))
