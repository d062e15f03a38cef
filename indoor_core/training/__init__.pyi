from .loop import Task as Task
from .loop import fit as fit
