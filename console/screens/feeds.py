"""These screens add feeds, and show what became of each of a feed's addresses."""

from django import forms
from django.http import HttpResponse

from console.forms import Form, callers_id, line
from console.paging import page_of
from console.screen import Context, Screen, command
from integrations.feeds import manage
from recall.models.sources import DEFAULT_COLLECTION
from tenants.roles import Permission

INTERVALS = [(60, "Every hour"), (manage.DEFAULT_INTERVAL, "Every day"), (7 * 24 * 60, "Every week")]


class FeedForm(Form):
    url = line("Address", help_text="A page, a file or a sitemap.")
    collection = callers_id("Collection", required=True, initial=DEFAULT_COLLECTION)
    audience = callers_id("Audience", help_text="Leave it empty if every user may see these pages.")
    interval_minutes = forms.TypedChoiceField(
        label="Fetch", choices=INTERVALS, coerce=int, initial=manage.DEFAULT_INTERVAL
    )


class DeleteForm(Form):
    withdraw = forms.BooleanField(label="Also withdraw its sources", required=False)


class Feeds(Screen):
    template = "console/feeds/feeds.html"
    section = "feeds"
    needs = Permission.READ_FEEDS

    def read(self) -> Context:
        return {"page": page_of(manage.list_feeds(actor=self.actor), self.request)}

    @command(FeedForm, Permission.MANAGE_FEEDS)
    def create(self, url: str, collection: str, audience: str | None, interval_minutes: int) -> HttpResponse:
        feed = manage.create_feed(
            actor=self.actor,
            url=url,
            collection=collection,
            audience=audience,
            interval_minutes=interval_minutes,
            idempotency=self.idempotency,
        )
        return self.done("The feed is added, and is being fetched.", to=self.url("feed", feed.id))


class FeedScreen(Screen):
    template = "console/feeds/feed.html"
    section = "feeds"
    needs = Permission.READ_FEEDS

    def read(self) -> Context:
        failed = True if self.request.GET.get("failed") else None
        pages = manage.list_pages(actor=self.actor, feed_id=self.kwargs["id"], failed=failed)
        feed = manage.get_feed(actor=self.actor, feed_id=self.kwargs["id"])
        return {"feed": feed, "failed": failed, "page": page_of(pages, self.request)}

    @command(Form, Permission.MANAGE_FEEDS)
    def fetch(self) -> HttpResponse:
        manage.fetch_now(actor=self.actor, feed_id=self.kwargs["id"], idempotency=self.idempotency)
        return self.done("The feed is being fetched.")

    @command(Form, Permission.MANAGE_FEEDS)
    def pause(self) -> HttpResponse:
        manage.change_feed(actor=self.actor, feed_id=self.kwargs["id"], paused=True)
        return self.done("The feed is paused. Its sources stay in use.")

    @command(Form, Permission.MANAGE_FEEDS)
    def resume(self) -> HttpResponse:
        manage.change_feed(actor=self.actor, feed_id=self.kwargs["id"], paused=False)
        return self.done("The feed is resumed, and is being fetched.")

    @command(DeleteForm, Permission.MANAGE_FEEDS)
    def remove(self, withdraw: bool) -> HttpResponse:
        manage.delete_feed(actor=self.actor, feed_id=self.kwargs["id"], withdraw=withdraw)
        return self.done("The feed is deleted.", to=self.url("feeds"))
