"""The private network that a sandbox has with `sandbox.network: "allowlist"`. See `docs/reference/network.md`.

Each working issue gets a network namespace with only loopback. The daemon holds every way out of it, as a listening
socket that was made inside the namespace and is served from outside:

- `proxy.py` reaches the hosts of the allow-list.
- `model_endpoint.py` adds the model's key to an agent's requests.
- `forwarding.py` reaches ports of this machine, such as those of a service that runs outside the sandbox.

`private_network.py` puts these together.
"""
