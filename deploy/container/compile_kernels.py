"""Fill NUMBA_CACHE_DIR with every kernel that the service uses."""

from streamattn.pipeline.warm_up import warm_up
from streamattn.saim import Identifier
from streamattn.saim.published import PLUS, TWO, scene

warm_up()
Identifier({"two": 255 * TWO, "plus": 255 * PLUS}).identify(255 * scene("both"))
