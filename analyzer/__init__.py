"""Events in, alerts out. Needs no root, no BCC and no clock."""
