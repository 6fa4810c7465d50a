from .detector import Detector as Detector
from .findings import Found as Found
