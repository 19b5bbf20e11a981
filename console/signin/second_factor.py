"""Keep a member's authenticator app (TOTP) and recovery codes. django-otp checks and throttles the codes."""

from base64 import b32encode
from dataclasses import dataclass

import django_otp
import segno
from django.db import transaction
from django_otp.models import Device
from django_otp.plugins.otp_static.models import StaticDevice, StaticToken
from django_otp.plugins.otp_totp.models import TOTPDevice

from recalld_core.errors import Invalid
from tenants.models import Member

RECOVERY_CODES = 10


@dataclass(frozen=True)
class Offer:
    """A new secret, as text to type and as a QR code to scan."""

    secret: str
    image: str


def is_on(member: Member) -> bool:
    return bool(TOTPDevice.objects.filter(user=member, confirmed=True).exists())


def offer(member: Member, *, key: str) -> Offer:
    """Describe the secret `key`. It is stored only when `turn_on` has seen a code that was made from it."""
    device = TOTPDevice(user=member, key=key)
    image = segno.make(device.config_url).svg_data_uri(scale=4, light="#fff")
    return Offer(b32encode(device.bin_key).decode(), image)


@transaction.atomic
def turn_on(member: Member, *, key: str, code: str) -> Device:
    turn_off(member)
    device = TOTPDevice.objects.create(user=member, name="app", key=key)
    if not device.verify_token(_plain(code)):
        raise Invalid.of_field(
            "code", "That code is wrong. Check your phone's clock, and type its next code."
        )
    return device


def turn_off(member: Member) -> None:
    for model in (TOTPDevice, StaticDevice):
        model.objects.filter(user=member).delete()


def new_recovery_codes(member: Member) -> list[str]:
    """Replace the member's recovery codes. Each works once."""
    codes = [StaticToken.random_token() for _ in range(RECOVERY_CODES)]
    with transaction.atomic():
        device, _ = StaticDevice.objects.get_or_create(user=member, name="recovery")
        device.token_set.all().delete()
        StaticToken.objects.bulk_create(StaticToken(device=device, token=code) for code in codes)
    return codes


def recovery_codes_left(member: Member) -> int:
    return int(StaticToken.objects.filter(device__user=member).count())


def verify(member: Member, code: str) -> Device:
    """Return the device that accepts a code from the app, or a recovery code."""
    code = _plain(code)
    model = TOTPDevice if len(code) == 6 and code.isdecimal() else StaticDevice
    device = model.objects.filter(user=member, confirmed=True).first()
    if device and not device.verify_is_allowed()[0]:
        raise Invalid.of_field("code", "There were too many wrong codes. Wait a little, and try again.")
    if not (device and django_otp.verify_token(member, device.persistent_id, code)):
        raise Invalid.of_field("code", "That code is wrong, or has been used.")
    return device


def _plain(code: str) -> str:
    return "".join(code.lower().split())
