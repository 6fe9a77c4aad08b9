import numpy as np
from numpy.typing import NDArray

from sapwood.dynamic.voting import VotingTrees

class TreeLearner(VotingTrees):
    def members(self, index: int) -> NDArray[np.uint32]: ...
