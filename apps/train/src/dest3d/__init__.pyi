from .detector import Detector as Detector
from .detector import Found as Found
