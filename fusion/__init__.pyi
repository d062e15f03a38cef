from .ground_truth import (
    bend_through_waypoints as bend_through_waypoints,
    time_waypoints as time_waypoints,
)
from .fusing import Fused as Fused, fuse as fuse, fuse_all as fuse_all
from .kalman import (
    LinearModel as LinearModel,
    Posterior as Posterior,
    kalman_filter as kalman_filter,
    kalman_smoother as kalman_smoother,
)
from .l5in import l5in_filter as l5in_filter
from .noise import Noise as Noise
from .online import OnlineFuser as OnlineFuser
from .map_matching import (
    MapMatcher as MapMatcher,
    Step as Step,
    make_walk_map as make_walk_map,
    match_walks as match_walks,
)
from .particles import MatchSettings as MatchSettings
