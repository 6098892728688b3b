"""Post a message to a webhook when changes are found, a survey fails or is overdue, or a run dies.

    python deployments/notify.py https://hooks.example.org/...

The body is {"text": "..."}, which Slack and Mattermost accept. Run it again to change the address.
"""

import sys
from contextlib import suppress

from prefect.automations import Automation
from prefect.blocks.webhook import Webhook
from prefect.events.actions import CallWebhook
from prefect.events.schemas.automations import EventTrigger

EVENTS = {
    "crackgeo.changes.found",
    "crackgeo.survey.failed",
    "crackgeo.survey.overdue",
    "crackgeo.run.failed",
    "prefect.flow-run.Crashed",
}
TEXT = "event.payload.message or 'A run crashed: ' ~ event.resource.name"

hook = Webhook(url=sys.argv[1], headers={"Content-Type": "application/json"})
action = CallWebhook(
    block_document_id=hook.save("crackgeo", overwrite=True),
    payload=f'{{"text": {{{{ ({TEXT}) | tojson }}}} }}',
)
with suppress(ValueError):
    Automation.read(name="crackgeo").delete()
Automation(name="crackgeo", trigger=EventTrigger(expect=EVENTS), actions=[action]).create()
