"""Bring together the irregular forms of English words, which a stemmer leaves apart."""

import re

# Each word stands for the forms after it. A form that is often another word is left out, such as "left",
# "saw", "bit" and the noun "break", because it would make a forgetting take unrelated turns.
_FORMS = """
    beat:beaten  become:became  begin:began,begun  bite:bitten  bleed:bled  broken:broke,breaking
    bring:brought  build:built  burn:burnt  buy:bought  catch:caught  choose:chose,chosen  drink:drank,drunk
    drive:drove,driven  eat:ate,eaten  fallen:fell,falling  fight:fought  flee:fled  fly:flew,flown
    freeze:froze,frozen  give:gave,given  grow:grew,grown  hide:hid,hidden  lend:lent  lose:lost  meet:met
    overpay:overpaid  pay:paid  ride:rode,ridden  run:ran  sell:sold  send:sent  shoot:shot  sleep:slept
    speak:spoke,spoken  spend:spent  steal:stole,stolen  sting:stung  swell:swollen  swim:swam,swum
    take:took,taken  teach:taught  throw:threw,thrown  torn:tore,tearing  undergo:underwent,undergone
    wake:woke,woken  wear:wore,worn  win:won  withdraw:withdrew,withdrawn  write:wrote,written
    child:children  foot:feet  grandchild:grandchildren  knife:knives  stepchild:stepchildren  tooth:teeth
    wife:wives
"""
_WORD_OF = {
    form: word for word, forms in (entry.split(":") for entry in _FORMS.split()) for form in forms.split(",")
}
# Someone who "is broke" has broken nothing, and "won't" is not a form of "win".
_PENNILESS = r"(?:m|am|re|are|is|was|were|be|been|being|go|going|went)(?: (?:so|flat|too|\w+ly))? broke"
_FORM = re.compile(rf"\b(?:{_PENNILESS}|{'|'.join(_WORD_OF)})\b(?!['\u2019]t)", re.IGNORECASE)


def regularised(text: str) -> str:
    """Return the text with one spelling for all the forms of each irregular word."""
    return _FORM.sub(lambda form: _WORD_OF.get(form[0].lower(), form[0]), text)
