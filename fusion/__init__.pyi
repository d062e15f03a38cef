from .ground_truth import (
    bend_through_waypoints as bend_through_waypoints,
    time_waypoints as time_waypoints,
)
