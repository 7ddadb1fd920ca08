"""Bars as SVG, legible on a light page and on a dark one."""

from xml.sax.saxutils import escape

LEFT, LONGEST, ROW = 250, 380, 34


def bars(title, values, unit):
    """The first of `values` is ours."""
    height, most = 50 + ROW * len(values), max(values.values())
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {height}" width="720" font-family="sans-serif" '
        'font-size="14" fill="#1f2328">',
        f"<title>{escape(title)}</title>",
        f'<rect width="720" height="{height}" rx="6" fill="#fff"/>',
        f'<text x="16" y="26" font-weight="bold">{escape(title)}</text>',
    ]
    for row, (name, value) in enumerate(values.items()):
        top, width = 42 + ROW * row, round(LONGEST * value / most)
        lines += [
            f'<text x="16" y="{top + 17}">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{width}" height="24" fill="{"#8c959f" if row else "#1a7f5a"}"/>',
            f'<text x="{LEFT + width + 8}" y="{top + 17}">{value:.0f} {unit}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])
