"""The fixed limits on input. docs/reliability.md lists them, with those that are settings."""

MESSAGE_BYTES = 1 << 20
IMAGE_BYTES = 16 << 20
NESTING = 16
LIST_LENGTH = 10_000  # frames or readings in one message
FIELDS = 256  # streams that one message can feed
PATHS = 2_048  # different fields in one message, read or not
VALUES = 50_000  # in the objects of one message
FRAME_SIZE = 16_384  # columns
ACTIVE_BITS = 1_024  # in one frame
MESSAGE_ACTIVE_BITS = 1 << 20  # in all the frames of one message
NAME_LENGTH = 512  # characters in a stream's name
NAME_LEVELS = 128  # Mosquitto drops a client whose topic has more than 200
ID_BYTES = 1_024  # of a command's id, as JSON
WORD_LENGTH = 64  # characters in a state word or a pattern's name
AXONS = 256
CODES = 64  # bound on one stream
HISTORY = 1_000  # steps that `teach` can reach back
