"""Varied text that shows which channels of a model run large. Changing it changes the graphs."""

SAMPLES = [
    (
        "how long do I have to return a damaged order?",
        "Returns and refunds\n\nYou can send an item back within 30 days of delivery. If it "
        "arrived damaged, email us a photo and we'll pay for the postage. Refunds reach your "
        "card in 3 to 5 working days; gift vouchers can't be exchanged for cash.",
    ),
    (
        "Regular exercise lowers blood pressure in older adults.",
        "METHODS: We randomly assigned 412 patients (mean age, 67.3 years) to supervised "
        "training or usual care. RESULTS: Systolic pressure fell by 6.1 mm Hg (95% CI, 3.9-8.4; "
        "P<0.001), and expression of inflammatory cytokines such as IL-6 was reduced in "
        "endothelial cells. These findings suggest a mechanism that is independent of weight.",
    ),
    (
        "where is the retry limit set in fetchUser",
        'def fetch_user(user_id: int, retries=3):\n    """Load one row."""\n    for attempt in '
        'range(retries):\n        reply = session.get(f"/v2/users/{user_id}")\n        if '
        "reply.status == 200:\n            return reply.json()\n    raise TimeoutError(ERR_504)",
    ),
    (
        "who built the old harbour bridge",
        "The town grew around its salt market in the 14th century. After the flood of 1872, "
        "Margaret Ellison, a shipowner's widow, paid for a stone bridge, which was opened by "
        'the mayor in June 1875. "It will outlast us all," she wrote to her brother in Lisbon.',
    ),
    (
        "pressure distribution on a thin wing at supersonic speed",
        "an approximate solution of the boundary layer equations is given for steady flow over "
        "a flat plate . the heat transfer varies as x^(-1/2), in agreement with experiment .",
    ),
    (
        "Q3 revenue by region",
        "## Results\n| Region | Revenue | Change |\n|---|---|---|\n| North | $4.2m | +8% |\n"
        "- The supplier shall not be liable for indirect losses, except under clause 12(b).",
    ),
    (
        "Wann fährt der letzte Zug?",
        "Der letzte Zug fährt um Mitternacht. Le musée est fermé le lundi. ¿Dónde está la "
        "estación? Завтра будет дождь. 图书馆每天九点开门。今日は晴れです。",
    ),
    ("password reset", "Thanks! That didn't work for me, though. What should I try next?"),
]
