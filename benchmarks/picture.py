"""Make the README's picture from a real comparison.

python benchmarks/picture.py
"""

from common import HERE

import jbench

if __name__ == "__main__":
    jbench.compare("fractional_memory", "dynamics").save(HERE.parent / "docs" / "result.png")
