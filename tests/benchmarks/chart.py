"""A bar for each contender, in a panel for each workload."""

LEFT, BAR, ROW = 200, 420, 20


def draw(workloads, figures):
    parts, y = [], 6
    for workload in workloads:
        rates = {name: each[workload] for name, each in figures.items() if workload in each}
        if rates:
            y += ROW + 8
            title = f"{workload}, {'items' if workload == 'fan-out' else 'runs'} a second"
            parts.append(f'<text x="12" y="{y}" font-weight="bold">{title}</text>')
        for name, rate in rates.items():
            y, width = y + ROW, BAR * rate / max(rates.values())
            colour = "#2680c2" if name.startswith("Ripresa") else "#9aa5b1"
            parts.append(f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{name}</text>')
            parts.append(
                f'<rect x="{LEFT}" y="{y - 12}" width="{width:.0f}" height="15" fill="{colour}"/>'
            )
            parts.append(f'<text x="{LEFT + width + 6:.0f}" y="{y}">{rate:,.0f}</text>')
    size = f'width="{LEFT + BAR + 70}" height="{y + 16}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])
