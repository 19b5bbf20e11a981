from tests.fixtures import run_jobs
from tests.memory_project.cli.running import recalld
from tests.recall.parsers.samples import pdf


def test_retry_queues_what_is_pending_with_no_job(app, tenant):
    app.add("The lift is out of order.", wait=False)
    app.post("/v1/sources", files={"file": ("menu.pdf", pdf("Soup on Fridays."))}, data={"wait": "false"})
    assert recalld("retry", "--tenant", tenant.name).stdout.endswith(": 0\n")
    tenant.jobs.all().delete()

    assert recalld("retry", "--tenant", tenant.name).stdout.endswith(": 2\n")

    run_jobs(tenant)
    assert app.everything() == {"The lift is out of order.", "Soup on Fridays."}
