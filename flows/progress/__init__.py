"""What the work says of itself: stages and notes. Nobody hears them until `shown()` or `watching()`."""

from .stages import Losses as Losses
from .stages import bar as bar
from .stages import note as note
from .stages import outer_stage as outer_stage
from .stderr import shown as shown
from .wording import printable as printable
