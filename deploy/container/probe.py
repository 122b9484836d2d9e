"""Exit with 0 if the service in this container answers 200 at the given path. The image has no curl."""

import os
import sys
from http.client import HTTPConnection  # Unlike urllib, it ignores the proxy variables that Docker passes on.

address = os.environ["STREAMATTN_HTTP"].replace("0.0.0.0:", "127.0.0.1:")
connection = HTTPConnection(address, timeout=5)
try:
    connection.request("GET", sys.argv[1])
    answer = connection.getresponse()
except OSError as error:
    sys.exit(f"No answer from {address}: {error}")
print(answer.read().decode(), end="")
sys.exit(answer.status != 200)
