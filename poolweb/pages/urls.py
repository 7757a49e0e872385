from django.urls import include, path, re_path

from poolweb.pages import (
    account,
    config_files,
    imports,
    job,
    job_actions,
    job_edits,
    jobs,
    machines,
    overview,
    policy,
    priorities,
    recipes,
    sign_in,
    submit,
    users,
)

JOB = r"^jobs/(?P<name>[0-9]+\.[0-9]+)/"

pool_pages = [
    path("", overview.overview, name="overview"),
    path("jobs/", jobs.jobs, name="jobs"),
    path("jobs/edit/", job_edits.edit, name="jobs-edit"),
    re_path(r"^jobs/(?P<verb>hold|release|remove)/$", job_actions.act, name="jobs-act"),
    re_path(JOB + "$", job.job, name="job"),
    re_path(
        JOB + r"runs/(?P<run>[0-9]+)/(?P<stream>stdout|stderr)$", job.download_stream, name="output"
    ),
    re_path(JOB + r"files/(?P<file>[0-9]+)$", job.download_file, name="output-file"),
    re_path(JOB + r"discard/$", job.discard, name="output-discard"),
    path("submit/", submit.simple, name="submit"),
    path("submit/file/", submit.from_file, name="submit-file"),
    path("machines/", machines.machines, name="machines"),
    path("machines/<path:name>/", machines.machine, name="machine"),
    path("drain/<path:name>/", machines.drain, name="machine-drain"),
    path("resume/<path:name>/", machines.resume, name="machine-resume"),
    path("add-machine/", machines.add, name="machine-add"),
    path("slots/", machines.slots, name="slots"),
    path("priorities/", priorities.priorities, name="priorities"),
    path("policy/", policy.policy, name="policy"),
    path("policy/recipes/", recipes.recipes, name="recipes"),
    path("policy/recipes/<slug:name>/", recipes.recipe, name="recipe"),
    path("holds/", recipes.hold_others, name="hold-others"),
    path("holds/<int:number>/release/", recipes.release_others, name="release-others"),
    path("policy/import/", config_files.import_config, name="config-import"),
    path("policy/export/", config_files.export_config, name="config-export"),
    path("delete/", imports.delete, name="pool-delete"),
]

urlpatterns = [
    path("", overview.home, name="home"),
    path("pools/<slug:pool>/", include(pool_pages)),
    path("sign-in/", sign_in.sign_in, name="sign-in"),
    path("sign-out/", sign_in.sign_out, name="sign-out"),
    path("link/<str:secret>/", sign_in.link, name="link"),
    path("account/", account.account, name="account"),
    path("account/tokens/<int:token_id>/revoke/", account.revoke, name="token-revoke"),
    path("imports/", imports.imports, name="imports"),
    path("imports/<int:number>/", imports.progress, name="import"),
    path("users/", users.users, name="users"),
    path("users/<int:user_id>/", users.user, name="user"),
    path("users/<int:user_id>/reset-password/", users.reset_password, name="user-reset"),
    path("users/<int:user_id>/deactivate/", users.deactivate, name="user-deactivate"),
    path("users/<int:user_id>/reactivate/", users.reactivate, name="user-reactivate"),
]
