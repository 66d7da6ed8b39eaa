"""The views that the dashboard and the HTML report share.

A board takes in events and keeps bounded aggregates. A scene is the board as plain data, for all agents or for one.
The page, made from static/, draws scenes: the dashboard fetches them, and the report holds them.
"""
