#!/usr/bin/env python3
"""The demo agent's tool: it totals the orders in a JSON file. The demo's file has a stray comma, so it fails."""

import argparse
import json
import sys


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--input", required=True)
    path = parser.parse_args().input
    with open(path) as file:
        try:
            orders = json.load(file)
        except ValueError as error:
            sys.exit(f"error: {path} is not valid JSON: {error}")
    print(sum(order["cents"] for order in orders))


if __name__ == "__main__":
    main()
