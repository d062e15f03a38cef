"""The units of length and time that a file may state, in lower case and in each spelling."""


def _spelt(sizes: dict[str, float]) -> dict[str, float]:
    return {spelling: size for spellings, size in sizes.items() for spelling in spellings.split()}


METRES_IN = _spelt(
    {
        "m metre metres meter meters": 1.0,
        "mm millimetre millimetres millimeter millimeters": 1e-3,
        "cm centimetre centimetres centimeter centimeters": 1e-2,
        "dm": 0.1,
        "km kilometre kilometres kilometer kilometers": 1e3,
        "in inch inches": 0.0254,
        "ft foot feet": 0.3048,
        "yd yard yards": 0.9144,
    }
)
# Counts, since dividing by 1000 is exact where multiplying by 0.001 is not.
PER_SECOND = _spelt(
    {
        "s sec secs second seconds": 1.0,
        "ms msec millis millisecond milliseconds": 1e3,
        "us µs μs usec micros microsecond microseconds": 1e6,
        "ns nsec nanos nanosecond nanoseconds": 1e9,
        "min minute minutes": 1 / 60,
        "h hour hours": 1 / 3600,
    }
)
SECONDS_IN = {unit: 1 / count for unit, count in PER_SECOND.items()}
