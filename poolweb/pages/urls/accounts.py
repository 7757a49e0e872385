from django.urls import path

from poolweb.pages import account, mail, sign_in, users

site_pages = [
    path("sign-in/", sign_in.sign_in, name="sign-in"),
    path("sign-out/", sign_in.sign_out, name="sign-out"),
    path("link/<str:secret>/", sign_in.link, name="link"),
    path("account/", account.account, name="account"),
    path("account/tokens/<int:token_id>/revoke/", account.revoke, name="token-revoke"),
    path("mail/", mail.outbox, name="mail"),
    path("mail/test/", mail.send_test, name="mail-test"),
    path("mail/retry/", mail.retry, name="mail-retry"),
    path("users/", users.users, name="users"),
    path("users/<int:user_id>/", users.user, name="user"),
    path("users/<int:user_id>/reset-password/", users.reset_password, name="user-reset"),
    path("users/<int:user_id>/single-sign-on/", users.single_sign_on, name="user-sign-on"),
    path("users/<int:user_id>/deactivate/", users.deactivate, name="user-deactivate"),
    path("users/<int:user_id>/reactivate/", users.reactivate, name="user-reactivate"),
]
