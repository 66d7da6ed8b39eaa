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
        except json.JSONDecodeError as error:
            sys.exit(f"bad JSON on line {error.lineno}")
    print(sum(order["cents"] for order in orders))


if __name__ == "__main__":
    main()
