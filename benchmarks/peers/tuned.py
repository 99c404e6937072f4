"""The hand-wired script at its best: small batches, and the passages that Evitrail would show.

sentence-transformers sorts each call's texts by length. The passages come from Evitrail's own code,
worked out beforehand, so focusing them costs this peer nothing.
"""

import json

from benchmarks.peers import script


class Peer(script.Peer):
    batch_size = 4

    def open(self, folder):
        super().open(folder)
        focused = folder.parent / "focused.json"
        self.focused = json.loads(focused.read_text()) if focused.exists() else {}

    def passages(self, query, records):
        known = self.focused.get(query, {})
        return [known.get(record["id"], record["text"]) for record in records]
