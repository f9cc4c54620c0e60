"""The colours and type of every chart."""

BLUE, ORANGE, RED, GREEN, PURPLE, TEAL = "#1f5fa8", "#e08214", "#c0392b", "#2e8b57", "#7b52ab", "#17a2b8"
NAVY, BROWN, PINK, OLIVE = "#0b2f5b", "#8c564b", "#d668b0", "#9a9a1e"
INK, SLATE, GREY, SILVER, MIST, GRID = "#1d2430", "#4d5666", "#8a93a3", "#b9c2d0", "#d9dde5", "#eef0f4"
PALE_BLUE, PALE_ORANGE = "#b9cfe8", "#f3c690"
PALETTE = [BLUE, ORANGE, GREEN, RED, PURPLE, TEAL, BROWN, PINK, OLIVE, GREY]

# What a dark page shows in their place. Saved and printed charts stay light.
DARK = {
    BLUE: "#6aa9ee",
    RED: "#ef6f61",
    GREEN: "#4cbb7f",
    PURPLE: "#ad8be0",
    NAVY: "#cfe3fb",
    BROWN: "#bd8878",
    INK: "#e3e7ee",
    SLATE: "#c3cad6",
    SILVER: "#5d6778",
    MIST: "#454e5c",
    GRID: "#272e39",
    PALE_BLUE: "#35506f",
    PALE_ORANGE: "#7d5a2b",
}

# As paths, so that the page's legend can draw them too.
SHAPES = [
    "M-1 0A1 1 0 1 0 1 0A1 1 0 1 0-1 0Z",
    "M-.95-.95H.95V.95H-.95Z",
    "M0-1.4L1.35 1H-1.35Z",
    "M0-1.4L1.4 0L0 1.4L-1.4 0Z",
    "M0 1.4L1.35-1H-1.35Z",
    "M-.4-1.3H.4V-.4H1.3V.4H.4V1.3H-.4V.4H-1.3V-.4H-.4Z",
    "M1.4 0L-1 1.35V-1.35Z",
    "M-1.4 0L1 1.35V-1.35Z",
]

FONT_SIZE = 11
LETTER_WIDTH = 6.2  # on average, with room to spare
THEME = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "gridColor": GRID,
        "domainColor": GREY,
        "tickColor": GREY,
        "labelColor": INK,
        "titleColor": INK,
        "labelFontSize": FONT_SIZE,
        "titleFontSize": FONT_SIZE + 1,
        "titleFontWeight": "normal",
    },
    "legend": {"labelColor": INK, "labelFontSize": FONT_SIZE},
    "title": {"color": INK, "subtitleColor": SLATE, "subtitleFontSize": FONT_SIZE},
}
