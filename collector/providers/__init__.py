"""One file per API dialect: a request and its reply become one api_call."""
