from . import plot as plot
from . import problems as problems
from . import sklearn as sklearn
from ._errors import DynpceWarning as DynpceWarning
from ._errors import InputError as InputError
from .analysis.derived import derive as derive
from .analysis.propagation import propagate as propagate
from .analysis.sobol import sobol_indices as sobol_indices
from .analysis.validation import validate as validate
from .core.distributions import gumbel as gumbel
from .core.distributions import lognormal as lognormal
from .core.distributions import normal as normal
from .core.distributions import uniform as uniform
from .core.inputs import Inputs as Inputs
from .core.surrogate import Surrogate as Surrogate
from .core.threads import threads as threads
from .frequency.estimation import estimate_error as estimate_error
from .frequency.reduction import reduce as reduce
from .frequency.system import HarmonicSystem as HarmonicSystem
from .frequency.terms import Rayleigh as Rayleigh
from .frequency.terms import Term as Term
from .pce.basis import Basis as Basis
from .pce.expansion import PCE as PCE
from .pce.fit import fit_pce as fit_pce
from .simulate.integration import integrate as integrate
from .trajectories.fit import fit_trajectories as fit_trajectories

__version__: str
