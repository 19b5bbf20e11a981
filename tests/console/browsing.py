"""The system's Chromium, and a real `recalld serve --demo` to point it at."""

import os
import re
import shutil
from contextlib import contextmanager
from dataclasses import dataclass

from playwright.sync_api import sync_playwright

from console.demo import TENANT
from harness.service import Service, start_service

CHROMIUM = (
    os.environ.get("RECALLD_TEST_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
)
DESKTOP = {"width": 1440, "height": 900}
PHONE = {"width": 390, "height": 844}


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@dataclass(frozen=True)
class Demo:
    service: Service
    passwords: dict[str, str]

    @property
    def home(self):
        return f"{self.service.url}/admin/t/{TENANT}/"

    def sign_in(self, page, role):
        page.goto(self.home)
        page.get_by_label("Username").fill(f"demo-{role}")
        page.get_by_label("Password").fill(self.passwords[role])
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(self.home)


@contextmanager
def running_demo(*, data_dir=None):
    with start_service(data_dir=data_dir, env={"RECALLD_DEMO": "1"}) as service:
        yield Demo(service, dict(re.findall(r"demo-(\w+) +(\S+)\n", service.log.read_text())))


def complaints_of(page):
    """A list that fills with the page's errors. A policy violation is reported as one."""
    complaints = []
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on(
        "console",
        lambda message: message.type == "error" and complaints.append(f"{page.url}: {message.text}"),
    )
    return complaints


def settle(page):
    page.wait_for_load_state()
    page.locator("[data-load]").wait_for(state="detached")


def click(page, role, name, within=None):
    with page.expect_navigation():
        (within or page).get_by_role(role, name=name, exact=True).first.click()
    settle(page)
