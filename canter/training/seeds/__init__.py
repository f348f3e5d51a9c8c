"""`train --seeds`: one config on several seeds, each an ordinary run that a worker of a pool trains."""
