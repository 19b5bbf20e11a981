"""Register this app's tables for export."""

from integrations.models import Delivery, Feed, FeedPage, SigningSecret, Webhook
from recalld_core.exports import ExportTable, leave_out, register

register(
    ExportTable(252, "feeds", Feed),
    ExportTable(254, "feed_pages", FeedPage),
    ExportTable(256, "webhooks", Webhook),
    ExportTable(258, "deliveries", Delivery),
)
leave_out(SigningSecret, reason="An export holds no secret. A webhook gets a new one when it is resumed.")
