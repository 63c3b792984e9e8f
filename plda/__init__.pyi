from .backend import Backend as Backend
from .condition_detector import ConditionDetector as ConditionDetector
from .enrollment import RULES as RULES
from .enrollment import Rule as Rule
from .model import PLDA as PLDA
from .options import Options as Options
from .preprocessing import Preprocessing as Preprocessing
from .trained import TrainedBackend as TrainedBackend
