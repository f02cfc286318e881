"""Exits with 0 if the server at ``HEALTH_URL`` answers. It is in this container: use no proxy."""

import os
import sys
from urllib.request import ProxyHandler, build_opener

url = os.environ["HEALTH_URL"]
try:
    build_opener(ProxyHandler({})).open(url, timeout=8).close()
except OSError as error:
    sys.exit(f"{url}: {error}")
