"""The former home of `sequantd.markdown.escape`."""

from sequantd.markdown.escape import CLOSING as CLOSING
from sequantd.markdown.escape import strip_closing_keywords as strip_closing_keywords
